"""The structure of a fitted classifier. storage/schema.py maps the field names to stored keys."""

from dataclasses import dataclass, field

from kw2v.pretrained.sentence_models import SentenceModelReference

DENSE_SIZES = (64, 32)


@dataclass(frozen=True)
class ClassifierConfig:
    """The architecture and sizes of a classifier. The defaults apply to models of format version 1."""

    architecture: str
    class_count: int
    vocabulary_size: int
    dim: int
    learned_row_count: int
    max_tokens: int
    feature_group_count: int  # See `extract_ngram_features`. 0 means no n-grams.
    bucket_count: int
    # The filter count per convolution layer. If empty, the combined architecture uses a bidirectional LSTM.
    filter_counts: tuple[int, ...] = ()
    uses_rolling_hash: bool = False  # Otherwise each n-gram is hashed as a string, which is several times slower.
    dense_sizes: tuple[int, ...] = DENSE_SIZES  # The units of each Dense layer before the logits.
    has_network: bool = True
    has_embedding_head: bool = False
    is_multi_label: bool = False
    allows_empty: bool = False  # Whether a multi-label model may predict no class, as some training texts had none.


@dataclass(frozen=True)
class TrainingVocabulary:
    """The first `word_count` stored words occur in several training texts, and are `token_fraction` of all tokens."""

    word_count: int
    token_fraction: float


@dataclass
class ClassifierMetadata:
    config: ClassifierConfig
    training_vocabulary: TrainingVocabulary | None = None  # Absent in format version 1.
    history: dict[str, list[float]] = field(default_factory=dict)  # The network's loss and accuracy by epoch.
    member_weights: dict[str, float] = field(default_factory=dict)
    text_columns: tuple[str, ...] = ()
    label_column: str = ""  # Empty, like `text_columns`, if the training texts had no header.
    sentence_model: SentenceModelReference | None = None
