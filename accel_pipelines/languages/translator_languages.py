"""The languages that the makers of some decoder-only translators list, as our tags."""

# Hunyuan-MT, HY-MT1.5 and Hy-MT2, by their READMEs.
HY_MT = (
    "ar bn bo cs de en es fa fr gu he hi id it ja kk km ko mn mr ms my nl pl pt ru ta te th tl tr "
    "ug uk ur vi yue zh zh-Hant"
)
# By Hy-MT3's README, the earlier models write Kazakh and Mongolian only in these scripts.
_IN_OTHER_SCRIPTS = {"kk": "kk-Arab", "mn": "mn-Mong"}
HY_MT3 = (
    f"{HY_MT} {' '.join(_IN_OTHER_SCRIPTS.values())} af am as az ba be bg ca ceb ckb cy da el eo "
    "et eu fi ga gd gl hr ht hu hy is jv ka kn ku ky lb lo lt lv mg mk ml mt nb ne nn or pa ps ro "
    "sa sd si sk sl so sq sr su sv sw tg tk tt uz war yi"
)

# Each with the name that its prompt has. The first 32 are from the client in the repository
# bilibili/Index-Translate. The rest are from the makers' demo site, as the project
# CerealAxis/Nola-Translator records its list.
_INDEX_TRANSLATE = """
en:英语 zh:中文 de:德语 fr:法语 es:西班牙语 ja:日语 ko:韩语 pt:葡萄牙语 ru:俄语 ar:阿拉伯语
it:意大利语 nl:荷兰语 pl:波兰语 ro:罗马尼亚语 sv:瑞典语 tr:土耳其语 hi:印地语 vi:越南语 th:泰语
id:印尼语 ms:马来语 tl:菲律宾语 uk:乌克兰语 fa:波斯语 cs:捷克语 el:希腊语 da:丹麦语 hu:匈牙利语
fi:芬兰语 nb:书面挪威语 sk:斯洛伐克语 bg:保加利亚语
af:南非荷兰语 am:阿姆哈拉语 anp:昂加语 apc:黎凡特阿拉伯语 ars:内志阿拉伯语 ary:摩洛哥阿拉伯语
arz:埃及阿拉伯语 as:阿萨姆语 ast:阿斯图里亚斯语 az:阿塞拜疆语 azb:南阿塞拜疆语 ba:巴什基尔语
be:白俄罗斯语 bew:贝塔维语 bn:孟加拉语 bo:藏语 bs:波斯尼亚语 ca:加泰罗尼亚语 ceb:宿务语
ckb:中库尔德语 cnh:钦语（哈卡） co:科西嘉语 cv:楚瓦什语 cy:威尔士语 dv:迪维希语 eo:世界语
et:爱沙尼亚语 eu:巴斯克语 fo:法罗语 fy:弗里西语 ga:爱尔兰语 gd:苏格兰盖尔语 gl:加利西亚语
gsw:瑞士德语 gu:古吉拉特语 ha:豪萨语 haw:夏威夷语 he:希伯来语 hi-Latn:印地语（拉丁） hif:斐济印地语
hil:希利盖农语 hr:克罗地亚语 hsb:上索布语 ht:海地克里奥尔语 hy:亚美尼亚语 hyw:西亚美尼亚语
ig:伊博语 is:冰岛语 jv:爪哇语 ka:格鲁吉亚语 kk:哈萨克语 kl:格陵兰语 km:高棉语 kn:卡纳达语
ku:北库尔德语 ky:吉尔吉斯语 la:拉丁语 lb:卢森堡语 lo:老挝语 lt:立陶宛语 lus:米佐语 lv:拉脱维亚语
mg:马达加斯加语 mi:毛利语 mk:马其顿语 ml:马拉雅拉姆语 mn:蒙古语 mr:马拉地语 mt:马耳他语 mww:白苗语
my:缅甸语 nap:那不勒斯语 nds:低地德语 ne:尼泊尔语 nn:新挪威语 nrf:诺曼语 ny:齐切瓦语 oc:奥克语
om:奥罗莫语 or:奥里亚语 os:奥塞梯语 pa:旁遮普语 pap:帕皮阿门托语 ps:普什图语 rm:罗曼什语
rn:基隆迪语 rw:卢旺达语 sah:雅库特语 sd:信德语 sdh:南库尔德语 se:北萨米语 si:僧伽罗语
sl:斯洛文尼亚语 sm:萨摩亚语 sn:绍纳语 so:索马里语 sq:阿尔巴尼亚语 sr:塞尔维亚语（西里尔）
sr-Latn:塞尔维亚语（拉丁） st:塞索托语 su:巽他语 sw:斯瓦希里语 ta:泰米尔语 te:泰卢固语 tg:塔吉克语
ti:提格利尼亚语 tk:土库曼语 tt:鞑靼语 ug:维吾尔语 ur:乌尔都语 ur-Latn:乌尔都语（拉丁）
uz:乌兹别克语 uz-Cyrl:乌兹别克语（西里尔） xh:科萨语 yi:意第绪语 yo:约鲁巴语 yue:粤语 zu:祖鲁语
"""  # noqa: RUF001
INDEX_TRANSLATE = dict(each.split(":") for each in _INDEX_TRANSLATE.split())

# By the column `languages` of default_models.csv.
LANGUAGES_OF = {
    "Hy-MT2": [tag for tag in HY_MT.split() if tag not in _IN_OTHER_SCRIPTS],
    "Index-Translate": list(INDEX_TRANSLATE),
}
