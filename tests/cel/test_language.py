import orjson
import pytest

from app.cel import functions, language
from app.cel.check import quick_mistake
from app.cel.reads import Reads
from tests import build

CLUSTER = build.cluster(
    "c1",
    {"env": "prod"},
    allocatable={"cpu": 4, "memory": "32Gi"},
    claims={"sku": '{"H100": [{"count": 2}]}'},
)
CLUSTER["status"]["version"] = {"kubernetes": "v1.30.2+k3s1"}


def value(text, cluster, monkeypatch):
    monkeypatch.setattr(functions, "scores", {"usage": [{"name": "cpu", "value": 7}]})
    return (
        language.compile_checked(text, language.survey(text)).eval(data={"managedCluster": cluster}).value()
    )


TRUE = [
    "m.metadata.labels['env'] == 'prod' && m.metadata.labels.env.upperAscii() == 'PROD'",
    "!('gpu' in m.metadata.labels) && 'env' in m.metadata.labels && size(m.metadata.labels) == 1",
    "has(m.metadata.labels.env) && !has(m.spec.taints) && !has(m.metadata.annotations)",
    "m.metadata.?annotations.?x.orValue('none') == 'none' && m.metadata.labels[?'env'].hasValue()",
    "m.metadata.?name.optMap(n, n + '!').value() == 'c1!'",
    "m.metadata.labels.exists(key, m.metadata.labels[key] == 'prod')",
    "[m].all(c, c.metadata.name == 'c1' && c.scores('us' + 'age')[0].value == 7)",
    "[{'a': 1}].all(managedCluster, managedCluster.a == 1)",
    "(true ? m.metadata : m.spec).name == 'c1'",
    "m.status.clusterClaims.exists(c, c.name == 'sku' && c.value.parseJSON().H100.exists(e, e.count == 2))",
    "m.scores('usage').filter(s, s.name == 'cpu').all(s, s.value > 5)",
    "semver(m.status.version.kubernetes, true).isGreaterThan(semver('1.9.0'))",
    "semver(m.status.version.kubernetes.substring(1)) == semver('1.30.2')",
    "semver('v01.2', true).minor() == 2 && semver('3.2.1').major() == 3 && semver('3.2.1').patch() == 1",
    "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('1.0.0-rc.10').isLessThan(semver('1.0.0'))",
    "semver('1.0.0-1').compareTo(semver('1.0.0-a')) == -1",
    "isSemver('1.0.0') && !isSemver('v1.0.0') && isSemver('v1.0', true) && !isSemver('1.01.0')",
    "quantity(m.status.allocatable.memory).isGreaterThan(quantity('20G'))",
    "'[2]'.parseJSON()[0] * 1.5 == 3.0",
    "quantity('1k').add(20).sub(quantity('20')).asInteger() == 1000 && !quantity('1500m').isInteger()",
    "quantity('-1.5').sign() == -1 && quantity('500m').asApproximateFloat() == 0.5 && !isQuantity('1 GB')",
    "[1, 2, 3].isSorted() && [1, 2].sum() == 3 && [2, 1].min() == 1 && ['a', 'b'].max() == 'b'",
    "sets.contains([1, 2], [1]) && sets.intersects([1], [1, 2]) && !sets.equivalent([1], [1, 2])",
    "'a12b3'.find('[0-9]+') == '12' && 'a12b3'.findAll('[0-9]+') == ['12', '3'] && 'a'.find('b') == ''",
]


@pytest.mark.parametrize("text", TRUE)
def test_an_expression_is_true_of_the_cluster_and_of_just_the_part_that_it_reads(text, monkeypatch):
    text = text.replace("[m]", "[managedCluster]").replace("m.", "managedCluster.")
    part = Reads(frozenset(language.survey(text).reads), None).part_of(CLUSTER)
    assert quick_mistake(text) is None
    assert value(text, CLUSTER, monkeypatch) is True
    assert value(text, orjson.loads(orjson.dumps(part)), monkeypatch) is True


@pytest.mark.parametrize(
    "text",
    [
        "!has(m.spec.taints) && !has(m.status.clusterClaims)",
        "!has(m.status.version.kubernetes)",
        "m.status.allocatable.cpu == '4' && quantity(m.status.allocatable.cpu) == quantity('4000m')",
    ],
)
def test_a_cluster_looks_as_in_ocm_however_it_was_written(text, monkeypatch):
    text, cluster = (
        text.replace("m.", "managedCluster."),
        build.cluster("c", allocatable={"cpu": 4}, taints=[]),
    )
    cluster["status"]["clusterClaims"] = []
    part = Reads(frozenset(language.survey(text).reads), None).part_of(cluster)
    assert value(text, part, monkeypatch) is True


@pytest.mark.parametrize(
    "text",
    [
        "managedCluster.metadata.labels.gpu == 'yes'",
        "managedCluster.spec.taints.all(t, true)",
        "managedCluster.scores('none').all(s, true)",
        "semver(managedCluster.metadata.name).major() >= 0",
        "semver('1.0.0').isLessThan(quantity('5'))",
        "managedCluster.metadata.name",
    ],
)
def test_a_run_time_error_or_another_type_is_no_mistake_and_no_match(text, monkeypatch):
    assert quick_mistake(text) is None
    assert value(text, CLUSTER, monkeypatch) is not True


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "Syntax error"),
        ("cluster.metadata.name == 'a'", "undeclared reference to 'cluster."),
        ("managedCluster.metadata.name.startWith('a')", "undeclared reference to 'startWith'"),
        (
            "has(managedCluster.metadata.lables)",
            'managedCluster.metadata has no field "lables"; did you mean labels?',
        ),
        ("managedCluster['stauts'].version == 1", "did you mean status?"),
        ("managedCluster.?spec.?taint.hasValue()", "did you mean taints?"),
        ("managedCluster.status.clusterClaims.exists(c, c.key == 'a')", 'clusterClaims[] has no field "key"'),
        ("managedCluster.status.clusterClaims['zone'] == 'a'", "is a list"),
        ("managedCluster.metadata.name.first == 'a'", "is a single value"),
        ("managedCluster.scores('s').all(s, s.valeu > 0)", "did you mean value?"),
        ("managedCluster.metadata.name.matches('(')", "invalid regular expression"),
        ("managedCluster.metadata.name.find('[[:alpha:]]+') != ''", "[:alpha:] is not supported"),
        ("semver('v1.30') == semver('1.30.0')", "is not a version"),
        ("quantity('2GB').sign() > 0", "must be a quantity"),
        ("(" * 2000 + "true" + ")" * 1999, ""),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named(text, words):
    assert words in quick_mistake(text)


def test_only_the_keys_and_scores_that_are_named_count_as_read():
    found = language.survey(
        "'gpu' in managedCluster.metadata.labels && managedCluster.scores('a')[0].value > 0"
    )
    assert (found.reads, found.scores) == ({("metadata", "labels", "gpu")}, {"a"})


def test_the_hub_does_not_type_check_what_could_take_it_long():
    assert quick_mistake("[1]" + ".map(a, {a: {a: {a: {a: {a: a}}}}})" * 8 + " == []") is None
