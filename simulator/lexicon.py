"""The site's languages and topics, and the text made from them."""

from typing import NamedTuple

import numpy as np

from nextwatch.simulator.arrays import Ints


class Language(NamedTuple):
    code: str
    family: str
    share: float
    regions: tuple[str, str]


LANGUAGES = (
    Language("en", "Germanic", 0.30, ("US", "GB")),
    Language("de", "Germanic", 0.07, ("DE", "AT")),
    Language("nl", "Germanic", 0.03, ("NL", "BE")),
    Language("es", "Romance", 0.15, ("MX", "ES")),
    Language("pt", "Romance", 0.09, ("BR", "PT")),
    Language("fr", "Romance", 0.06, ("FR", "BE")),
    Language("ru", "Slavic", 0.06, ("RU", "KZ")),
    Language("pl", "Slavic", 0.04, ("PL", "GB")),
    Language("hi", "Indic", 0.09, ("IN", "US")),
    Language("ur", "Indic", 0.03, ("PK", "IN")),
    Language("zh", "Sinitic", 0.06, ("CN", "SG")),
    Language("yue", "Sinitic", 0.02, ("HK", "MO")),
)
FAMILY = np.unique([language.family for language in LANGUAGES], return_inverse=True)[1]
WRITES_CHINESE = np.array([language.family == "Sinitic" for language in LANGUAGES])

# Each topic's words, in English and in Chinese. No word belongs to two topics.
_WORDS = {
    "cooking": ("noodles bread curry dumplings soup pastry", "面条 面包 咖喱 饺子 煲汤 糕点"),
    "gaming": ("speedrun puzzles dungeons arcade strategy consoles", "速通 解谜 地牢 街机 策略 主机"),
    "music": ("guitar piano drums jazz choirs violin", "吉他 钢琴 打鼓 爵士 合唱 小提琴"),
    "sport": ("football tennis cycling swimming climbing cricket", "足球 网球 骑行 游泳 攀岩 板球"),
    "science": ("planets fossils volcanoes atoms genes magnets", "行星 化石 火山 原子 基因 磁铁"),
    "travel": ("islands trains hostels camping deserts ferries", "海岛 火车 青旅 露营 沙漠 渡轮"),
    "technology": ("laptops robots phones drones coding cameras", "电脑 机器人 手机 无人机 编程 相机"),
    "animals": ("kittens puppies parrots horses otters whales", "小猫 小狗 鹦鹉 骏马 水獭 鲸鱼"),
    "crafts": ("pottery knitting woodwork origami weaving sketching", "陶艺 针织 木工 折纸 编织 素描"),
    "history": ("castles empires pyramids shipwrecks maps ruins", "城堡 帝国 金字塔 沉船 地图 遗迹"),
    "fitness": ("yoga running stretching weights pilates rowing", "瑜伽 跑步 拉伸 举重 普拉提 划船"),
    "gardening": ("tomatoes roses compost bonsai herbs orchids", "番茄 玫瑰 堆肥 盆景 香草 兰花"),
}
TOPICS = tuple(_WORDS)
WORDS = np.array([[english.split(), chinese.split()] for english, chinese in _WORDS.values()])
"""Shape (topics, 2, words): English, then Chinese."""

_TITLES = (
    (
        "{} and {} for beginners",
        "From {} to {} in a week",
        "What nobody tells you about {} and {}",
        "{} or {}? An honest comparison",
        "Ten surprises in {} and {}",
        "A quiet day of {} and {}",
    ),
    ("{}和{}入门", "从{}到{}", "关于{}和{}的小知识", "{}还是{}", "{}与{}的十个惊喜", "{}和{}的一天"),
)

# Every word and every ordered pair of words of a topic. Chinese is written without spaces.
QUERIES = [
    first if first == second else separator.join((first, second))
    for topic in WORDS.tolist()
    for words, separator in zip(topic, (" ", ""), strict=True)
    for first in words
    for second in words
]


def draw_queries(topics: Ints, languages: Ints, rng: np.random.Generator) -> Ints:
    """Rows of `QUERIES`: one for each topic, as a speaker of the language would write it."""
    choices = int(WORDS.shape[2]) ** 2
    group: Ints = 2 * topics + WRITES_CHINESE[languages]
    return group * choices + rng.integers(choices, size=len(topics))


def draw_titles(topics: Ints, languages: Ints, rng: np.random.Generator) -> tuple[list[str], list[list[str]]]:
    """A title and tags for each video. The tags are the topic and the title's two words."""
    scripts = WRITES_CHINESE[languages].astype(np.int64)
    pairs = rng.permuted(WORDS[topics, scripts], axis=1)[:, :2].tolist()
    forms = np.array(_TITLES)[scripts, rng.integers(len(_TITLES[0]), size=len(topics))].tolist()
    titles = [form.format(*pair) for form, pair in zip(forms, pairs, strict=True)]
    tags = [[TOPICS[topic], *pair] for topic, pair in zip(topics, pairs, strict=True)]
    return [title[0].upper() + title[1:] for title in titles], tags
