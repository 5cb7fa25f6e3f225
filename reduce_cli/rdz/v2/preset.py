"""The text that format 2's predictor learns first. Every byte of it is part of the format."""

from reduce_cli.rdz.common.text import TERMINATOR, TextModel

_WORDS = (
    "id name type code date time timestamp year month day hour minute second week start end count total "
    "number value amount price cost rate ratio score level status state category group class label target "
    "index size length width height depth weight area volume distance speed duration age gender country "
    "city region location latitude longitude temperature pressure power energy current voltage humidity "
    "flow customer user product order payment account balance income source destination description mean "
    "median max min average percent num_of is_ has_ per_ _to_ _id feature sensor signal station service "
    "quality condition position direction management department education information previous last first "
    "high medium low good normal other unknown none true false yes no male female north south east west "
    "private public site machine device model color item unit quantity sales store market company channel "
    "event error result response active rating credit interest population household family school work job "
    "load noise output input frequency angle radius density method period season delay change total_count "
    "mean_value start_time end_date user_name max_rate min_size Name Type Code Date Time Year Month Day "
    "Total Number Value Amount Class Other Unknown None Yes No High Low Medium Good True False Male Female "
    "North South East West Price Age Status State Count Rate Area Length Width A B C D E F G H I J K L M N "
    "O P Q R S T U V W X Y Z ID NA NAME TYPE CODE DATE TIME YEAR VALUE AMOUNT STATUS PRICE WEIGHT GROUP NO "
    "YES OK MAX AVG QTY ZIP JOB REF USD EUR UTC 0 1 2 3 4 5 6 7 8 9 10 25 100 2000 1.5 3-4 x1 y pc1 "
    "site_class_a sample_weight"
)
PRESET_DICTIONARY = b"".join(word.encode() + TERMINATOR for word in _WORDS.split())
TEXT_MODEL = TextModel(PRESET_DICTIONARY, has_class_context=True)
