import pytest

from hmmkit_apps.segmentation import Segmenter

CORPUS = """\
我们 喜欢 学习 中文 。
他们 在 学校 学习 数学 。
老师 喜欢 我们 的 学校 。
今天 天气 很 好 ， 我们 去 公园 。
他 在 图书馆 看 书 。
图书馆 有 很 多 中文 书 。
她 的 老师 今天 去 北京 。
北京 的 天气 很 冷 。
"""


@pytest.fixture
def sentences():
    return [line.split() for line in CORPUS.splitlines()]


@pytest.fixture(scope="session", params=["coarse", "fine"])
def segmenter(request):
    return Segmenter.pretrained(request.param)
