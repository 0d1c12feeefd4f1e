reprieve:
  --version: {default: false, switch: true}
  required: 0
serve:
  --kubeconfig: {default: null, takes: any text}
  --snapshot: {default: null, takes: any text}
  --sample: {default: false, switch: true}
  --policy: {default: null, takes: any text}
  --listen: {default: '127.0.0.1:8888', takes: any text}
  --status-listen: {default: null, takes: any text}
  --tls-cert: {default: null, takes: any text}
  --tls-key: {default: null, takes: any text}
  --tls-client-ca: {default: null, takes: any text}
  --allow-remote: {default: false, switch: true}
  --log-format:
    default: text
    takes: !including [JSON, TEXT, json, text]
  required: 0
scheduler-config:
  --profile:
    default: null
    takes: !including [GUARD, OFFLOAD, SCORE, guard, offload, score]
  --merge: {default: null, takes: any text}
  --url: {default: null, takes: any text}
  --candidate-percentage:
    default: null
    takes: !including ['0', '1', '100']
  --scheduler-name: {default: null, takes: any text}
  --kubeconfig: {default: null, takes: any text}
  --scorers-only: {default: false, switch: true}
  --tls-ca: {default: null, takes: any text}
  --tls-cert: {default: null, takes: any text}
  --tls-key: {default: null, takes: any text}
  required: 0
doctor:
  --kubeconfig: {default: null, takes: any text}
  --lease: {default: null, takes: any text}
  --url: {default: null, takes: any text}
  --policy: {default: null, takes: any text}
  --scheduler-config: {default: null, takes: any text}
  --user: {default: null, takes: any text}
  --output:
    default: text
    takes: !including [JSON, TEXT, json, text]
    also: !including [-o]
  -o:
    default: text
    takes: !including [JSON, TEXT, json, text]
    also: !including [--output]
  required: 0
explain:
  argument 0: {default: null, takes: any text}
  --filename:
    default: null
    takes: any text
    also: !including [-f]
  -f:
    default: null
    takes: any text
    also: !including [--filename]
  --evicted: {default: null, takes: any text}
  --shadow: {default: false, switch: true}
  --namespace:
    default: null
    takes: any text
    also: !including [-n]
  -n:
    default: null
    takes: any text
    also: !including [--namespace]
  --kubeconfig: {default: null, takes: any text}
  --lease: {default: null, takes: any text}
  --snapshot: {default: null, takes: any text}
  --sample: {default: false, switch: true}
  --policy: {default: null, takes: any text}
  --url: {default: null, takes: any text}
  --tls-ca: {default: null, takes: any text}
  --tls-cert: {default: null, takes: any text}
  --tls-key: {default: null, takes: any text}
  --log: {default: null, repeats: true, takes: any text}
  --output:
    default: text
    takes: !including [JSON, TEXT, json, text]
    also: !including [-o]
  -o:
    default: text
    takes: !including [JSON, TEXT, json, text]
    also: !including [--output]
  required: 0
check-policy:
  argument 0: {default: null, takes: any text}
  required: 1
plugins:
  argument 0: {default: null, repeats: true, takes: any text}
  --output:
    default: text
    takes: !including [JSON, TEXT, json, text]
    also: !including [-o]
  -o:
    default: text
    takes: !including [JSON, TEXT, json, text]
    also: !including [--output]
  required: 0
simulate:
  --nodes: {default: null, takes: any text}
  --pods: {default: null, takes: any text}
  --snapshot: {default: null, takes: any text}
  --compare: {default: null, repeats: true, takes: any text}
  --load: {default: null, takes: any text}
  --timestamps: {default: false, switch: true}
  --preempt: {default: false, switch: true}
  --priorities: {default: null, takes: any text}
  --keep-bound: {default: false, switch: true}
  --seed:
    default: 0
    takes: !including ['0', '1', '100', '1000', '2147483648']
  --seeds:
    default: 1
    takes: !including ['1', '100', '1000']
  --html: {default: null, takes: any text}
  --outcomes: {default: null, takes: any text}
  --output:
    default: text
    takes: !including [JSON, TEXT, json, text]
    also: !including [-o]
  -o:
    default: text
    takes: !including [JSON, TEXT, json, text]
    also: !including [--output]
  required: 0
demo: {required: 0}
