"""The same three tweets, as each of Twitter's formats and the scrapers hold them."""

import json
import zipfile

import pytest

from tuitbert.corpus.filters import drop_reason
from tuitbert.corpus.readers import FileLayout, read_records
from tuitbert.corpus.settings import CorpusSettings

WHOLE, CUT = "Un texto largo, que no cabía entero", "Un texto largo, que…"
EXPECTED = [("1", WHOLE, None), ("2", "Sí", "1"), ("3", f"RT @ana: {WHOLE}", None)]

V1_LONG = {"id": 1, "id_str": "1", "text": CUT, "extended_tweet": {"full_text": WHOLE}, "user": {"id": 9}}
V1 = [
    V1_LONG,
    {"id_str": "2", "full_text": "Sí", "in_reply_to_status_id_str": "1", "in_reply_to_screen_name": "ana"},
    {"id_str": "3", "text": f"RT @ana: {CUT}", "retweeted_status": V1_LONG},
]
V2_LONG = {"id": "1", "text": CUT, "note_tweet": {"text": WHOLE}}


def v2(**about_the_first):
    return [
        V2_LONG,
        {"id": "2", "text": "Sí", "referenced_tweets": [{"type": "replied_to", "id": "1"} | about_the_first]},
        {
            "id": "3",
            "text": f"RT @ana: {CUT}",
            "referenced_tweets": [{"type": "retweeted", "id": "1"} | about_the_first],
        },
    ]


def lines(*objects):
    return "\n".join(map(json.dumps, objects))


SNSCRAPE_LONG = {"id": 1, "rawContent": WHOLE, "user": {"username": "ana"}, "retweetedTweet": None}
ARCHIVE = "window.YTD.tweets.part0 = " + json.dumps([{"tweet": tweet} for tweet in V1], indent=2)
DUMPS = {
    "v1 stream": lines({"delete": {"status": {"id": 7}}}, *V1, {"limit": {"track": 3}}),
    "v1 search": lines({"statuses": V1, "search_metadata": {}}),
    "v2 pages": lines({"data": v2(), "includes": {"tweets": [V2_LONG]}, "errors": []}, {"meta": {"result_count": 0}}),
    "v2 stream": lines(*({"data": tweet, "includes": {"tweets": [V2_LONG]}} for tweet in v2())),
    "v2 flattened": lines(*v2(**V2_LONG)),
    "snscrape": lines(
        SNSCRAPE_LONG,
        {"id": 2, "content": "Sí", "inReplyToTweetId": 1},
        {"id": 3, "content": f"RT @ana: {CUT}", "retweetedTweet": SNSCRAPE_LONG, "user": {}},
    ),
    "archive": ARCHIVE,
    "Grailbird": f"Grailbird.data.tweets_2012_01 = \n {json.dumps(V1)};",
}


def read(path):
    return [(record.id, record.text, record.reply_to) for record in read_records(path)]


@pytest.mark.parametrize("name", DUMPS)
def test_every_format_gives_whole_texts_and_links(tmp_path, name):
    (tmp_path / "dump").write_text(DUMPS[name])
    assert read(tmp_path / "dump") == EXPECTED


def test_of_a_personal_archive_only_the_tweets_are_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "twitter.zip", "w") as archive:
        archive.writestr("Your archive.html", "<!DOCTYPE html>")
        archive.writestr("data/direct-messages.js", 'window.YTD.direct_messages.part0 = [{"text": "privado"}]')
        archive.writestr("data/tweets.js", ARCHIVE)
        archive.extractall(tmp_path / "unpacked")
    assert read(tmp_path / "twitter.zip") == read(tmp_path / "unpacked") == EXPECTED


def test_twint_lists_users_where_others_give_the_parent(tmp_path):
    (tmp_path / "twint.csv").write_text(
        "id\tconversation_id\tdate\tusername\ttweet\tlanguage\tretweet\treply_to\n"
        "2\t1\t2020-03-14\teva\tSí\tes\tFalse\t[{'screen_name': 'ana', 'id': '9'}]\n"
        "3\t3\t2020-03-14\teva\tOtro\tes\tTrue\t[]\n"
        "4\t4\t2020-03-14\teva\tYes\ten\tFalse\t[]\n"
    )
    assert read(tmp_path / "twint.csv")[0] == ("2", "Sí", None)
    tweets = read_records(tmp_path / "twint.csv", FileLayout().only("text", "language", "retweet"))
    settings = CorpusSettings(files=["twint.csv"])
    assert [drop_reason(tweet, settings, lambda _: None) for tweet in tweets] == [None, "retweets", "other_languages"]


def test_a_twilbert_pair_is_a_tweet_and_its_reply(tmp_path):
    (tmp_path / "pairs.tsv").write_text(f'1\t{WHOLE}\t2\tuser "sí, claro\n')
    assert read(tmp_path / "pairs.tsv") == [("1", WHOLE, None), ("2", 'user "sí, claro', "1")]
