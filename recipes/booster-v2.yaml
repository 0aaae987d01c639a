description: The booster on the scores and features of L-Ensem v2's encoders
extends: l-ensem-v2
head: booster
