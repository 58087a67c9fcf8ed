"""With tiny models made here. The default ones are large downloads."""

import numpy as np
import pytest
import torch
from helpers import DAY, HOUR, T

from nextwatch.store import clock
from nextwatch.store.errors import NextwatchError
from nextwatch.store.feature_store import FeatureStore
from nextwatch.store.features import columns
from nextwatch.store.features.fit import Fit
from nextwatch.store.features.vocabulary import Texts
from nextwatch.store.ingest import import_rows, undo_import
from nextwatch.training.embedding import Embedder, EmbedReport

transformers = pytest.importorskip("transformers", reason="needs the extra content")
Image = pytest.importorskip("PIL.Image", reason="needs the extra content")


def text_model(folder, seed):
    torch.manual_seed(seed)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "blue", "fox", "whale", "海"]
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return text_model(tmp_path_factory.mktemp("model"), 0)


def vectors(workspace, feature, videos, at=None):
    store = FeatureStore(workspace)
    rows = {"video_id": Texts.of(videos), "event_timestamp": columns.times(clock.to_micros(at) if at else clock.now())}
    return store.join(store.plan(store.definitions(), [feature]), rows, Fit())[feature]


def add(workspace, column, live=False, **values):
    return import_rows(workspace, "videos", [{"video_id": v, column: text} for v, text in values.items()], live=live)


def test_vectors_keep_the_models_cosines_and_follow_their_titles(workspace, model):
    titles = {"a": "red fox", "b": "blue whale 海 海 海", "c": "red fox"}
    add(workspace, "title", **titles, d=None)
    embedder = Embedder(workspace, model=model)
    assert embedder.catch_up() == EmbedReport(3, 0)

    # Training looks for them in the past.
    a, b, c, d = vectors(workspace, "title_vector", list("abcd"), T)
    whole = transformers.pipeline("feature-extraction", model)
    fox, whale = (np.mean(whole(titles[video])[0], axis=0) for video in "ab")
    assert a @ b == pytest.approx(fox @ whale / np.linalg.norm(fox) / np.linalg.norm(whale), abs=0.01)
    assert a @ b < 0.95
    assert (a == c).all()
    assert np.isnan(d).all()

    add(workspace, "title", live=True, a=titles["b"], e="red fox")
    add(workspace, "language", live=True, b="en")
    assert embedder.catch_up() == EmbedReport(2, 0)
    assert (vectors(workspace, "title_vector", ["a", "e"]) == [b, c]).all()
    assert (vectors(workspace, "title_vector", ["a"], T) == [c]).all()
    assert Embedder(workspace).catch_up() == embedder.catch_up() == EmbedReport(0, 0)


def test_a_title_that_is_undone_takes_its_vector_with_it(workspace, model):
    add(workspace, "title", a="red fox", b="red fox")
    renamed = import_rows(workspace, "videos", [{"video_id": "a", "title": "whale", "received_at": T.isoformat()}])
    Embedder(workspace, model=model).catch_up()
    assert np.isnan(vectors(workspace, "title_vector", ["a"], T - HOUR)).all()
    assert not np.allclose(*vectors(workspace, "title_vector", ["a", "b"], T + DAY), atol=0.02)

    undo_import(workspace, renamed.position)
    assert Embedder(workspace).catch_up() == EmbedReport(1, 0)
    assert np.allclose(*vectors(workspace, "title_vector", ["a", "b"]), atol=0.02)


def test_a_column_never_mixes_two_sources(workspace, model, tmp_path):
    add(workspace, "title", a="red fox")
    Embedder(workspace, model=model).catch_up()
    with pytest.raises(NextwatchError, match="came from another model"):
        Embedder(workspace, model=text_model(tmp_path / "other", 1))
    add(workspace, "thumbnail_vector", a=[1.0] * 64)
    with pytest.raises(NextwatchError, match="were imported"):
        Embedder(workspace, "thumbnails", folder=tmp_path)
    with pytest.raises(NextwatchError, match="No feature reads the column mine"):
        Embedder(workspace, column="mine")


def test_pickled_weights_are_not_read(workspace, tmp_path):
    folder = tmp_path / "pickled"
    torch.save(transformers.AutoModel.from_pretrained(text_model(folder, 0)).state_dict(), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(NextwatchError, match="could not be loaded"):
        Embedder(workspace, model=str(folder))


def test_thumbnails_come_only_from_pictures_in_their_folder(workspace, tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    transformers.ResNetModel(config).save_pretrained(tmp_path / "cnn")
    processor = '{"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 32}}'
    (tmp_path / "cnn/preprocessor_config.json").write_text(processor)
    folder = tmp_path / "pictures"
    folder.mkdir()
    for path, colour in (folder / "a.png", "red"), (folder / "b.jpg", "blue"), (tmp_path / "outside.png", "red"):
        Image.new("RGB", (64, 36), colour).save(path)
    (folder / "text.png").write_text("not a picture")
    bad = {
        "c": "../outside.png",
        "d": str(tmp_path / "outside.png"),
        "e": "text.png",
        "f": "https://site.invalid/a.png",
    }
    add(workspace, "thumbnail", a="a.png", b="b.jpg", **bad)

    embedder = Embedder(workspace, "thumbnails", model=str(tmp_path / "cnn"), folder=folder)
    assert embedder.catch_up() == EmbedReport(2, 4)
    a, b, *others = vectors(workspace, "thumbnail_vector", list("abcdef"))
    assert a @ b < 0.95
    assert np.isnan(others).all()

    add(workspace, "thumbnail", live=True, a="gone.png")
    assert embedder.catch_up() == EmbedReport(0, 1)
    assert np.isnan(vectors(workspace, "thumbnail_vector", ["a"])).all()
