"""A small English analogy set, model-labelled. No hyperparameter is tuned on it."""

import itertools
from collections.abc import Sequence

NAME = "built-in analogies (model-labelled)"

_PAIRS = {
    "capitals": """paris:france london:england berlin:germany rome:italy madrid:spain moscow:russia beijing:china
        tokyo:japan athens:greece cairo:egypt tehran:iran baghdad:iraq ottawa:canada ankara:turkey warsaw:poland
        damascus:syria kabul:afghanistan lisbon:portugal""",
    "currencies": """japan:yen china:yuan india:rupee russia:ruble britain:pound america:dollar europe:euro
        mexico:peso switzerland:franc turkey:lira""",
    "nationalities": """france:french germany:german italy:italian spain:spanish russia:russian china:chinese
        japan:japanese india:indian canada:canadian mexico:mexican egypt:egyptian greece:greek sweden:swedish
        brazil:brazilian australia:australian turkey:turkish""",
    "family": """man:woman king:queen boy:girl father:mother son:daughter brother:sister husband:wife uncle:aunt
        he:she his:her prince:princess actor:actress""",
    "grammar: plurals": """year:years child:children city:cities bank:banks woman:women car:cars country:countries
        film:films law:laws market:markets friend:friends story:stories""",
    "grammar: past tense": """go:went take:took make:made give:gave find:found see:saw write:wrote pay:paid
        sell:sold buy:bought tell:told win:won""",
    "grammar: comparatives": """good:better bad:worse big:bigger high:higher low:lower old:older strong:stronger
        large:larger fast:faster small:smaller""",
    "finance": """buy:sell buyer:seller profit:loss rise:fall import:export surplus:deficit lender:borrower
        assets:liabilities bullish:bearish inflation:deflation upgrade:downgrade gains:losses""",
}


def build_analogies() -> dict[str, list[Sequence[str]]]:
    """Return each section's questions: every ordered combination of two of its pairs."""
    return {
        section: [f"{first}:{second}".split(":") for first, second in itertools.permutations(pairs.split(), 2)]
        for section, pairs in _PAIRS.items()
    }
