"""Paths into nested values, and the posts of X, Bluesky and Mastodon."""

import csv
import io
import json

import pytest

from support import ROOT
from tuitbert.core.errors import UserError
from tuitbert.corpus.readers import FileLayout, read_records, read_rows
from tuitbert.pipeline.api.predicting import peek

CASES = ROOT.parent / "shared" / "cases" / "files"
WHOLE, CUT, DAY = "Un texto largo & entero", "Un texto…", "2025-03-03T09:15:00Z"


def table(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def x_post(id, text, **legacy):
    legacy |= {"full_text": text, "lang": "es", "created_at": DAY, "user_id_str": "ana"}
    note = {"note_tweet": {"note_tweet_results": {"result": {"text": WHOLE}}}} if text == CUT else {}
    return {"__typename": "Tweet", "rest_id": id, "legacy": legacy} | note


X = [
    x_post("1", CUT),
    {"__typename": "TweetWithVisibilityResults", "tweet": x_post("2", "Sí", in_reply_to_status_id_str="1")},
    {"__typename": "TweetTombstone", "tombstone": {"text": {"text": "No disponible"}}},
    x_post("3", "Un…", retweeted_status_result={"result": {"tweet": x_post("1", CUT)}}),
]
X_ENTRIES = [{"content": {"itemContent": {"tweet_results": {"result": post}}}} for post in X]


def uri(key):
    return f"at://ana/app.bsky.feed.post/{key}"


RECORDS = {
    "1": {"$type": "app.bsky.feed.post", "text": WHOLE, "langs": ["es"], "createdAt": DAY},
    "2": {"text": "Sí", "langs": ["es"], "created_at": DAY, "reply": {"parent": {"uri": uri(1)}}},
}
VIEWS = [{"uri": uri(key), "author": {"did": "ana"}, "record": each, "labels": [{}]} for key, each in RECORDS.items()]
FEED = [*({"post": view} for view in VIEWS), {"post": VIEWS[0], "reason": {"by": {"did": "eva"}}}]


def event(key, record, collection="post"):
    commit = {"collection": f"app.bsky.feed.{collection}", "rkey": key, "record": record}
    return {"did": "ana", "time_us": 1, "commit": commit}


STREAM = [event("9", {}, "like"), {"did": "ana", "time_us": 2}, *map(event, RECORDS, RECORDS.values())]
HTML = '<p>Un texto <a href="x">lar<span>go</span></a> &amp; entero</p>'


def status(id, content, **others):
    common = {"language": "es", "created_at": DAY, "account": {"id": "ana", "acct": "ana"}, "reblog": None}
    return {"id": id, "content": content} | common | others


STATUSES = [status("1", HTML), status("2", "<p>Sí</p>", in_reply_to_id="1"), status("3", "", reblog=status("1", HTML))]


def activity(id, content, **others):
    note = {"id": id, "type": "Note", "content": content, "contentMap": {"es": content}, "summary": "aviso"}
    return {"id": "x", "type": "Create", "actor": "ana", "published": DAY, "object": note | others}


OUTBOX = [activity("1", HTML), {"type": "Announce", "object": "https://a"}, activity("2", "Sí", inReplyTo="1")]
NETWORKS = {
    "X": (X, "legacy.full_text", 3),
    "Zeeschuimer": ([{"item_id": "0", "data": post} for post in X], "legacy.full_text", 3),
    "X's timeline": ([{"data": {"user": {"instructions": [{"entries": [*X_ENTRIES, {"cursor": 1}]}]}}}], None, 3),
    "Bluesky": (VIEWS, "record.text", 2),
    "Bluesky's feed": ([{"feed": FEED, "cursor": "x"}], "feed.post.record.text", 3),
    "Bluesky's repository": ([{"records": [{"uri": uri(k), "value": v} for k, v in RECORDS.items()]}], "value.text", 2),
    "Jetstream": (STREAM, "commit.record.text", 2),
    "Mastodon": (STATUSES, "content", 3),
    "Mastodon's outbox": ([{"type": "OrderedCollection", "orderedItems": OUTBOX}], "orderedItems.object.content", 2),
}


@pytest.mark.parametrize("network", NETWORKS)
def test_a_network_gives_whole_texts_replies_and_reposts(write, network):
    objects, path, count = NETWORKS[network]
    fields = ("id", "text", "reply_to", "label", "summary", "language", "date", "author", "retweet")
    for named in ({}, {"text": [path]}) if path else ({},):
        posts = list(read_records(write({"a": objects}), FileLayout(named).only(*fields)))
        assert [(post.reply_to, post.retweet) for post in posts] == [
            (None, "False"),
            (posts[0].id, "False"),
            (None, "True"),
        ][:count]
        assert posts[0].id in ("1", uri(1))
        assert {(post.language, post.date, post.author, post.label, post.summary) for post in posts} == {
            ("es", DAY, "ana", None, None)
        }
        expected = [CUT, "Sí", "Un…"] if named and "legacy" in path else [WHOLE, "Sí", WHOLE]
        assert [post.text for post in posts] == expected[:count]


def test_html_becomes_text_only_in_a_format_that_holds_it(shown):
    html, text = "<p>uno &lt;p&gt;</p><p>dos<br>tres</p>", "uno <p>\n\ndos\ntres"
    assert shown([status("1", html)], "text") == [text]
    assert shown([{"payload": json.dumps(status("1", html))}], "text", columns={"text": "payload.content"}) == [text]
    assert shown(table(["content", "spoiler_text"], [html, ""]), "text", name="a.csv") == [text]
    assert shown([{"content": html}], "text") == shown(table(["id", "content"], [1, html]), "text") == [html]


THREAD = {"id": "t", "tema": "agua", "hilo": [{"n": {"id": 1}, "body": {"es": "uno"}}, {"body": {"es": "dos"}}]}


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ([{"id": 7, "Doc": {"a.b": {"c": "uno"}, "label": "P"}}], {"text": "doc.a.b.c"}, [("7", "uno", "P")]),
        ([{"text": "uno", "m": {"k": [5, 6], "l": "P"}}], {"id": "m.k[1]", "label": "m.l"}, [("6", "uno", "P")]),
        ([THREAD], {"text": "hilo.0.body.es"}, [("t", "uno", None)]),
        ([THREAD, {"hilo": []}], {"text": "hilo[].body.es"}, [("1", "uno", None), ("2", "dos", None)]),
        (
            [THREAD],
            {"text": "hilo.body.es", "id": "hilo.n.id", "label": "tema"},
            [("1", "uno", "agua"), ("2", "dos", "agua")],
        ),
        (
            table(["id", "raw"], [7, '{"t": "uno", "l": {"v": "P"}}'], [8, {"t": "dos"}]),
            {"text": "raw.t", "label": "raw.l.v"},
            [("7", "uno", "P"), ("8", "dos", None)],
        ),
    ],
    ids=range(6),
)
def test_a_path_reaches_keys_lists_and_the_json_in_a_cell(shown, content, columns, expected):
    assert shown(content, "id", "text", "label", columns=columns) == expected


def test_a_text_that_is_not_found_gets_the_path_to_try(write):
    def reason(item, **named):
        [row] = read_rows(write({"a": [item]}), FileLayout(named))
        return row.reason

    assert reason({"n": 1, "hilo": [{"doc": {"texto": "uno"}}]}).endswith("as in text=hilo.doc.texto")
    assert reason({"label": "P", "doc": {"t": "uno"}}, text=["dox.t"]).startswith("no text at dox.t")


@pytest.mark.parametrize("field", ["id", "reply_to", "summary"])
def test_a_named_column_that_no_file_has_is_refused(shown, field):
    with pytest.raises(UserError, match="No file has the column otra"):
        shown("id,text\n1,uno\n", "id", columns={field: "otra"})
    assert shown({"a.csv": "id,text\n1,uno\n", "b.csv": "otra,text\n7,dos\n"}, field, columns={field: "otra"})[1] == "7"


def test_an_id_loses_what_guarded_it_from_a_spreadsheet(shown):
    cells = [form.format(10**18 + 1) for form in ('"{}"', "'{}", '="{}"')]
    assert shown(table(["id", "text"], *([cell, "uno"] for cell in cells)), "id") == [str(10**18 + 1)] * 3


@pytest.mark.skipif(not CASES.is_dir(), reason="the reported files are not here")
def test_the_reported_files(monkeypatch):
    monkeypatch.chdir(CASES)
    for name, case in json.loads((CASES / "expected.json").read_text()).items():
        options = list(zip(case["args"], case["args"][1:], strict=False))
        columns = dict(value.split("=") for option, value in options if option == "--column")
        gold = [value for option, value in options if option == "--gold"]
        for row, expected in zip(peek(name, columns=columns, gold=gold, everything=True), case["records"], strict=True):
            assert {key: row[key].split() for key in expected} == {key: each.split() for key, each in expected.items()}
