"""Chinese and Serbian into their other scripts."""

import pytest

from accel_pipelines import translate_file, translate_texts

pytestmark = [
    pytest.mark.version_independent,
    pytest.mark.filterwarnings("ignore:.*only the script is converted"),
]


def converted(texts, source, target, **options):
    flags = []
    found = list(
        translate_texts(
            None, texts, src_lang=source, tgt_lang=target, on_flag=flags.append, **options
        )
    )
    assert not flags
    return found


@pytest.mark.parametrize(
    ("source", "target", "text", "expected"),
    [
        ("zh", "zh-TW", "头发里面，以后发展。", "頭髮裡面，以後發展。"),  # noqa: RUF001
        ("zh-CN", "zh-HK", "头发里面", "頭髮裏面"),
        ("zh-TW", "zh", "頭髮裡面看著 \ud83d", "头发里面看着 \ud83d"),
        ("zh-Hant", "zh-Hans", "軟體", "软体"),
        ("sr", "sr-Latn", "Љубав, ЏЕП и ђак: Wi-Fi", "Ljubav, DŽEP i đak: Wi-Fi"),
        ("zh", "zh-TW", "见 https://a.org/下载 `变量`", "見 https://a.org/下载 `变量`"),
        ("zh", "zh-TW", '<a title="链接">链接</a> {数量}', '<a title="链接">鏈接</a> {数量}'),
        ("zh", "zh-TW", "运行\n```\n打印(变量)\n```", "運行\n```\n打印(变量)\n```"),
    ],
)  # fmt: skip
def test_prose_is_converted_and_the_rest_is_kept(source, target, text, expected):
    assert converted([text], source, target) == [expected]


def test_the_glossary_holds():
    assert converted(["软件很旧"], "zh", "zh-TW", glossary={"软件": "軟體"}) == ["軟體很舊"]


def test_each_detected_text_has_its_own_script():
    texts = ["我们今天去图书馆看书。", "我們今天去台北的圖書館看書。"]
    assert converted(texts, "auto", "zh-TW") == ["我們今天去圖書館看書。", texts[1]]
    assert converted(texts, "auto", "zh") == [texts[0], "我们今天去台北的图书馆看书。"]


def test_a_document_keeps_its_code_and_links(tmp_path):
    text = "{}\n\n**{}** [{}](文档.md) `变量`\n\n    打印(变量)\n"
    (source := tmp_path / "a.md").write_text(text.format("标题", "请读", "说明"), encoding="utf-8")
    with pytest.warns(UserWarning, match="only the script"):
        report = translate_file(None, source, tmp_path / "b.md", src_lang="zh", tgt_lang="zh-TW")
    assert (tmp_path / "b.md").read_text(encoding="utf-8") == text.format("標題", "請讀", "說明")
    assert not report.flags and not report.models
