"""The text that format 1's predictor learns first. Every byte of it is part of the format."""

from reduce_cli.rdz.common.text import TextModel

_WORDS = (
    "id name type code date time year month day hour minute second week start end count total number value "
    "amount price cost rate ratio score level status state category group class label target index size "
    "length width height depth weight area volume distance speed duration age gender country city region "
    "location latitude longitude temperature pressure power energy current customer user product order "
    "payment account balance income source destination description mean median max min average percent "
    "num_of is_ has_ per_ _to_ _id feature sensor signal station service quality condition position "
    "direction management department education information previous last first high medium low good "
    "normal other unknown none true false yes no male female north south east west private public "
    "Name Type Code Date Time Year Total Number Value Amount Class Other Unknown None Yes No High Low "
    "A B C D E F G H I J K L M N O P Q R S T U V W X Y Z UTC x1 y PC1 sample_weight"
)
_METADATA = (
    '{"settings":{"params":{"hidden":3},"metric":"logloss","confidence":0.9,"keep":["id"],"group":"id",'
    '"time":"date","allow_leak":true,"keep_order":true},"plan_id":"0123456789abcdef","transforms":[{"kind":'
    '"pca","columns":["x1","x2","x3","x4","x5","x6","x7","x8","x9","x10"],"names":["PC1","PC2"],"mean":[0.5,'
    '-1.25],"scale":[1.0],"loadings":[[0.7],[-0.3]]},{"kind":"class_frequencies","levels":["a"],'
    '"per_mille":[[0,1000],[86,914]]}]}',
    '{"settings":{"target":"class","task":"classification","alpha":0.02,"method":"paper","learners":["mlp"],'
    '"params":{"hidden":5},"seed":1},"loss":{"upper":0.02},"rows_in":75000,"selection":{"kind":"weighted",'
    '"rate":0.25}}',
    '{"settings":{"target":"y","task":"regression","alpha":0.05,"learners":["linear"],"seed":2},"loss":'
    '{"upper":0.0487,"confidence":0.95},"rows_in":100000,"selection":{"kind":"balanced","rate":0.0063}}',
    '{"settings":{"target":"label","task":"classification","learners":["boosting"]},"loss":{"upper":0.00912,'
    '"confidence":0.95},"rows_in":36894,"selection":{"kind":"random","rate":0.71},"dropped_columns":["id"]}',
    '{"settings":{"target":"value","task":"regression"},"loss":{"upper":0.0095,"confidence":0.95},'
    '"rows_in":2513,"selection":{"kind":"all","rate":1.0},"dropped_columns":["name","date"]}',
)
PRESET_DICTIONARY = b"\xff".join(part.encode() for part in (*_WORDS.split(), *_METADATA))
TEXT_MODEL = TextModel(PRESET_DICTIONARY, has_class_context=False)
