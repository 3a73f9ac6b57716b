n: 5
f: 2.5
s: abc
digits: "42"
empty: ""
nothing: null
flag: true
l: [3, 1, 2]
d: {a: 1, b: {c: 2}}
json_text: '{"a": 1}'
day: 2024-03-04
moment: 2024-03-04 05:06:07
users: [{name: ann, id: 1}, {name: bob}, {name: cy, id: 3}]
templated_number: "{{ n + 1 }}"
templated_none: "{{ nothing }}"
templated_tuple: "{{ (1, 2) }}"
templated_range: "{{ range(3) }}"
templated_omit: "{{ omit }}"
templated_undefined: "{{ missing }}"
templated_error: "{{ 1 / 0 }}"
templated_inner_undefined: "{{ [1, missing] }}"
templated_inner_omit: "{{ [1, omit] }}"
templated_partial_dict: "{{ partial_dict }}"
templated_keys: "{{ d.keys() }}"
templated_empty: "{% if false %}x{% endif %}"
templated_no_else: "{{ 1 if false }}"
templated_concat_undefined: "a{{ missing }}"
partial_dict: {a: 1, b: "{{ missing }}"}
partial_list: [a, "{{ missing }}"]
failing_dict: {a: 1, b: "{{ 1 / 0 }}"}
failing_list: [a, "{{ 1 / 0 }}"]
omit_dict: {a: 1, b: "{{ omit }}"}
omit_list: [1, "{{ omit }}", 2]
self_dict: {a: x, b: "{{ self_dict.a }}y", c: {d: "{{ self_dict.b }}z"}}
self_list: [1, "{{ self_list[0] + 1 }}"]
self_size: {a: 1, b: "{{ self_size | length }}"}
cycle: "{{ cycle }}"
cycle_dict: {a: 1, b: "{{ cycle_dict.b }}"}
ping: {a: 1, b: "{{ pong.a }}"}
pong: {a: "{{ ping.a }}", b: "{{ ping.b }}"}
unsafe_text: !unsafe "{{ n }}"
expression_text: n == 5
ports: {80: "{{ s }}", 443: "{{ missing }}"}
templated_result: {failed: "{{ flag }}"}
nested_lists: {a: [[1, "{{ n }}"], "{{ l }}"], b: [{c: "{{ n }}"}]}
random_dict: {a: "{{ 1000000000 | random }}"}
other_host_partial: "{{ hostvars.second.host_partial }}"
conditions: [n == 5, s == "abc"]
templated_expression: "{{ expression_text }}"
secret: !vault |
  $ANSIBLE_VAULT;1.1;AES256
  38393662373133343265376133316665643133326163663063333732396266366132386462303365
  3265353237636633383134373332643633616332313739340a393335666264623634366461373437
  31343061303538633535383864663966333932666231356433366536633836646431333864646565
  6134626234316163650a333839666639333034623532343664633936396339363430323135383861
  6430
deep_partial: {a: 1, inner: {b: 2, c: "{{ missing }}"}, list: [3]}
