// Selectors to try on both compilers, one a line. A stands for the driver's attributes and C for its capacities.

const linesOf = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean)
    .map((line) => line.replace(/\bA\b/g, "device.attributes['gpu.example.com']"))
    .map((line) => line.replace(/\bC\b/g, "device.capacity['gpu.example.com']"));

const DEVICE = String.raw`
  true
  device.driver == 'gpu.example.com'
  device.allowMultipleAllocations
  device.model == 'a'
  has(device.driver)
  has(device.model)
  has(device.attributes.other)
  has(A.model)
  has(A.model.name)
  has(A.?model.name)
  has(A['model'])
  has(C.memory)
  has(device.attributes['other.io'].model)
  'model' in A
  'constructor' in A || has(A.size) || has(A.__proto__)
  'gpu.example.com' in device.attributes
  'other.io' in device.capacity
  cel.bind(all, device.attributes, size(all) == 0 || !('other.io' in all) && all['other.io'].size() == 0)
  device.attributes['other.io'] == {}
  device.attributes[?'other.io'].hasValue()
  device.attributes['other.io'].model == 'a'
  device.attributes.size() == 2
  size(A) > 3
  device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'
  device.attributes[device.driver]['model'] == 'H100'
  A.healthy
  !A.healthy
  A.index
  A.model
  C.memory
  A.?healthy.orValue(false)
  A.healthy ? A.index > 1 : A.model == 'a'
  A.missing || true
  A.missing && false
  false || A.missing
  A.index && true
  A.index == 4
  A.index == 4.0
  A.index == 4u
  A.index != '4'
  A.index > 3.5
  A.index < 'a'
  A.index % 2 == 0 && -A.index < 0
  A.index / 0 == 1
  A.index + 9223372036854775807 > 0
  A.index in [1, 4]
  A.model in ['H100', 'A100']
  A.model in [A.index, 'H100']
  A.model in {'H100': 1}
  A.model == null
  A.model == 1
  A.model >= 'B'
  type(A.index) == int
  type(A.model) == string
  type(A.version) == string
  type(A.version) == type(semver('1.0.0'))
  type(C.memory) == type(quantity('1'))
  int(A.index) == 4 && string(A.index) == '4' && double(A.index) == 4.0
  int('4') == A.index
  int(4u) == A.index
  int('') == 0
  A.?model.hasValue()
  A.?model.orValue('') == 'H100'
  A[?'index'].orValue(0) > 1
  A.?missing.or(A.?model).value() == 'H100'
  A.?model == optional.of('H100')
  A.?missing == optional.none()
  A.?model.optMap(m, m.size()).orValue(0) == 4
  A.?model.optFlatMap(m, A.?index).hasValue()
  C.?memory.orValue(quantity('0')).isGreaterThan(quantity('1Gi'))
  optional.ofNonZeroValue(A.index).hasValue()
  cel.bind(g, A, g.model == 'H100' && has(g.index))
  cel.bind(g, A.missing, true)
  cel.bind(g, A.missing, device.driver == '' || g == 1)
  cel.bind(g, A.index, cel.bind(g, g + 1, g == 5))
  cel.bind(g, A.index, has(A.index) && g == 4)
  cel.bind(g, A, [1].all(g, g == 1) && g.exists(k, v, [2].exists(i, w, k == 'index' && v == w * 2)))
  cel.bind(q, C.memory, q.isGreaterThan(quantity('1Gi')))
  cel.bind(o, A.?model, o.orValue('') == 'H100')
  cel.bind(l, [], l.size() == 0)
  cel.bind(sets, [1], sets.size() == 1)
  cel.bind(device, 1, device == 1)
  A.exists(name, name.startsWith('mod'))
  A.all(name, value, name != 'index' || value == 4)
  A.existsOne(name, value, name == 'model')
  A.filter(name, name.size() == 5).size() == 2
  device.attributes.exists(d, 'pcieRoot' in device.attributes[d])
  device.attributes.exists(d, names, names.exists(n, n.matches('^pcie')))
  device.capacity.all(d, device.capacity[d].all(n, device.capacity[d][n].isGreaterThan(quantity('1'))))
`;

const VALUES = String.raw`
  C.memory == quantity('80Gi')
  C.memory != quantity('81920Mi')
  C.memory.compareTo(quantity('40Gi')) >= 0
  C.memory.isLessThan(quantity('85899345921'))
  C.memory > quantity('1Gi')
  C.memory == '80Gi'
  C.memory.add(1).sub(quantity('1Gi')).asInteger() == 84825604097
  C.memory.isInteger()
  C.memory.asApproximateFloat() > 1e10
  C.memory in [quantity('80Gi')]
  sign(C.memory) == 1
  C.memory.sign() == 1
  quantity(A.model) == C.memory
  A.version == semver('9.0.0')
  A.version != semver('9.0.0+build')
  A.version == '9.0.0'
  A.version != '9.0.0'
  '9.0.0' == A.version
  A.model == semver('9.0.0')
  A.version.isGreaterThan(semver('8.0.0'))
  A.version.compareTo(semver('9.0.0')) < 0
  A.version.major() == 9 && A.version.minor() == 0 && A.version.patch() == 0
  A.version > semver('1.0.0')
  A.version in [semver('9.0.0')]
  A.version.isLessThan(quantity('1'))
  A.model.major() == 1
  semver('v9', true) == A.version
  duration('1h') > duration('59m')
  timestamp('2020-01-02T00:00:00Z').getFullYear() == 2020
`;

const STRINGS = String.raw`
  A.model.matches('^[AH]100$')
  A.model.matches('(?i)h1')
  matches(A.model, r'\d{3}')
  A.model.matches('\\pL[[:digit:]]+\\z')
  A.model.matches('(?=H)')
  A.model.matches('(')
  'H100'.matches(A.model)
  A.index.matches('4')
  A.model.find('[0-9]+') == '100'
  A.model.findAll('0') == ['0', '0']
  A.model.findAll('0*') == ['', '', '00']
  A.model.findAll('.', 2).size() == 2
  A.model.startsWith('H') && A.model.endsWith('0') && A.model.contains('10')
  A.model.lowerAscii() == 'h100'
  A.model.upperAscii().contains('É')
  A.model.size() == 4
  A.model.charAt(1) == '1'
  A.model.charAt(4) == ''
  A.model.charAt(-1) == ''
  A.model.indexOf('0') == 2
  A.model.lastIndexOf('0') == 3
  A.model.indexOf('0', 3) == 3
  A.model.indexOf('0', 9) == -1
  A.model.substring(1) == '100'
  A.model.substring(1, 9) == ''
  A.model.replace('0', '$&') == 'H1$&$&'
  A.model.replace('0', 'x', 1) == 'H1x0'
  A.model.replace('0', 'x', 0) == A.model
  A.model.replace('', '-') == '-H-1-0-0-'
  A.model.replace('', '-', 2) == '-H-100'
  A.model.split('1') == ['H', '00']
  A.model.split('0', 2) == ['H1', '0']
  A.model.split('').join('.') == 'H.1.0.0'
  (' ' + A.model).trim() == A.model
  strings.quote(A.model) == '"H100"'
  '%s-%d'.format([A.model, A.index]) == 'H100-4'
  '%s'.format(['a']) == 'a'
  bytes(A.model) == b'H100'
  bytes(A.model).hex() == ''
  """a'b""" == 'a\'b' // a comment
  A.model.shout()
`;

const LISTS = String.raw`
  sets.contains([1, 4], [A.index])
  sets.equivalent(['H100', 'H100'], [A.model])
  sets.intersects([semver('9.0.0')], [A.version])
  sets.contains([], [])
  [3, 4].indexOf(A.index) == 1
  [4, 4].lastIndexOf(A.index) == 1
  [1, int(A.index)].isSorted()
  [A.index, A.model].exists(x, x == 4)
  A.model in [device.driver, 'H100']
  [[1, 3].sum(), 2].size() == 2
  [1, 7, 3].max() > A.index && [2, 1].min() == 1
  [1, 3].sum() == A.index
  [A.index].filter(x, x == 4).sum() == 0
  [0.5, 1.5].sum() == 2.0
  [1].filter(x, x > 1).min() == 0
  [3, 1, 2].sort() == [1, 2, 3]
  ['bb', 'a'].sortBy(s, s.size()) == ['a', 'bb']
  [1, 2, 1].distinct().reverse() == [2, 1]
  [1, 2, 3].slice(1, 2) == [2]
  [1, 2, 3].slice(2, 4) == []
  [[1], [2, 3]].flatten() == [1, 2, 3]
  A.index in lists.range(5)
  [1, 2].first().value() == 1 && [1, 2].last().value() == 2
  [1, 2][2] == 1
  [1, 2][?2].hasValue()
  [1, 4].exists_one(x, x == A.index)
  [0, 1].exists(x, 1 / x == 1)
  [0, 1].all(x, 1 / x == 1)
  [1, 2].map(x, x > 1, x * 2) == [4]
  [5, 6].all(i, v, v == i + 5)
  [5, 6].transformList(i, v, i + v) == [5, 7]
  [5, 6].transformList(i, v, i > 0, v) == [6]
  {'a': 1}.transformMap(k, v, v + 1) == {'a': 2}
  {'H100': 4}[A.model] == A.index
  {4: 'H100'}[A.index] == A.model
  A.index in {4: true}
  {4: true}.all(k, k == 4)
  [1, 'a'].size() == 2
  [?A.?model].size() == 1
  isURL('https://example.com')
  isIP('10.0.0.1')
  1 == 1.0
  1 < 1.5
  1 - (2 - 3) == 2 && (true ? false : true) == false
  1 == 1 in [true]
  (1 + 2
  unknown == 1
`;

const QUANTITIES =
  `0 1 -1 +1 007 1. .5 . 1.0 1.5 1000m 1n 0.1n 1u 1k 1.5k 1K 1Ki 1.5Gi 99Ti 100Ti 1Pi 8Ei 9Ei 1E 10E 1e3
  1E3 1e-3 1e 1e1.5 Gi 1gi 1GB 9223372036854775807 123456789012345678 0x10 --1`.split(/\s+/);
const VERSIONS = `1.0.0 1.0 1 v1.0.0 01.0.0 1.00.1 1.10.0 1.0.0-1 1.0.0-01 1.0.0-a 1.0.0-a.1 1.0.0-a.b 1.0.0-a..b 1.0.0-
  1.0.0+001 1.0.0+ 1.0.0-a_b 1.0-a 1.0.0.0 1..0 v 1.0.0-a-b+c-d`.split(/\s+/);

export const EXPRESSIONS = [
  ...[DEVICE, VALUES, STRINGS, LISTS].flatMap(linesOf),
  ...["", " 1", ...QUANTITIES].flatMap((text) => [
    `isQuantity('${text}')`,
    `quantity('${text}').isInteger()`,
    ...["1n", "1", "1500", "9223372036854775807"].map(
      (other) => `quantity('${text}').isLessThan(quantity('${other}'))`,
    ),
  ]),
  ...["", ...VERSIONS].flatMap((text) => [
    `isSemver('${text}')`,
    `isSemver('${text}', true)`,
    ...["1.0.0", "1.0.0-a.1", "1.9.0"].map((other) => `semver('${text}', true).isLessThan(semver('${other}'))`),
  ]),
];
