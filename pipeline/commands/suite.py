from ...finetune.suite import SuiteEntry as Entry  # noqa # MOVED
from ...finetune.suite import suite_table  # noqa # MOVED
