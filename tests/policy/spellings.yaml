# Text of the policy that test_spellings.py names, and what may stand in its place with the same meaning.
"\n": ["\r\n", "  \n", " # why\n\n"]
'"': ["", "'"]
"apiVersion: kube-reprieve/v1": ["---\napiVersion: kube-reprieve/v1", "APIVERSION: Kube-Reprieve/V1"]
"kind: Policy": ["Kind: policy"]
"weight: 2}\n": ["weight: 2}\n---\n", "weight: 2}\n...\n", "weight: 2}", "Weight: '2'}\n"]
"  mode: enforce\n": ["", "  Mode: ENFORCE\n"]
"cost: {name: default}": ["cost:", "cost: ~", "cost: {}", "cost: {name: Default, args: }"]
"2000000000": ['"2000000000"', "2_000_000_000", "+2000000000", "2000000000.0", "null"]
podSelector: [PodSelector, podselector]
matchLabels: [MATCHLABELS]
NotIn: [notin]
DoesNotExist: [doesnotexist, "DoesNotExist, values: []"]
"matchLabels: {app: match}": ["matchLabels: &anchor {app: match}"]
"- name: games": ["- <<: {name: games}"]
"[games]": [games]
"[kube-*]": [kube-*]
"[precious]": [precious]
"[StatefulSet]": [StatefulSet]
"[example.com/team]": [example.com/team]
"[young, big]": ["young big"]
'["no", "trust?d"]': ["no, trust?d", "no trust?d", "no;trust?d", "no,trust?d,"]
"affinity, weight: 1": [affinity, "affinity, weight: "]
bin-pack: [Bin_Pack]
1h30m:
  - 1H30M
  - +1.5h
  - .0625d
  - 0.0625 day
  - 0.0625 days
  - 1. h 30 m
  - 1 hour 30 min
  - 1hr 30mins
  - 1.5 hrs
  - 1.5 hours
  - 90 Minutes
  - 89 minute 60 second
  - 1h29m60s
  - 5400 sec
  - 5400 secs
  - '" 5400 seconds "'
  - 5400000ms
  - 5399s1000000us
  - 5399s1000000µs
  - 5399s1000000μs
  - 5399s1000000000ns
