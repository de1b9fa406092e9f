import random

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.quietcore.linux.plugins.filter.cpu_list import cpu_list
from ansible_collections.quietcore.linux.plugins.module_utils._machine.cpus import (
    format_cpus,
    from_mask,
    kernel_cpus,
    to_mask,
)


@pytest.mark.parametrize(
    ("value", "cpus"),
    [
        ("3,6", [3, 6]),
        ((3, 6), [3, 6]),
        (["6", 3, 3], [3, 6]),
        ("[3, 6]", [3, 6]),
        (" 3 ; 6 ,\r\n", [3, 6]),
        ("3 6", [3, 6]),
        (3, [3]),
        ("2 - 4", [2, 3, 4]),
        ("13-N", [13, 14, 15]),
        ("n", [15]),
        ("8-15:2/4", [8, 9, 12, 13]),
        ("ALL:1/8", [0, 8]),
        ("^4,2-5", [2, 3, 5]),
        (["2-5", "^ 3-4"], [2, 5]),
        (" None ", []),
    ],
)
def test_forms_that_people_type(value, cpus):
    assert cpu_list(value, 15) == cpus


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (2.3, "decimal"),
        ("2.3", "neither"),
        ([1, True], "boolean"),
        (None, "not a CPU list"),
        ("6-2", "reversed"),
        ("3,x", '"x"'),
        ("-1", "neither"),
        ("8192", "8192 CPUs"),
        ("0-999999999", "8192 CPUs"),
        ("0-8191," * 5000, "8192 CPUs"),
        ("1," * 10**6, "8192 CPUs"),
        ("0-7:3/2", "stride"),
        ("0-7:1/0", "stride"),
        ("^4", "only excludes"),
        ("2-N", "last CPU"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(value, cause):
    with pytest.raises(AnsibleFilterError, match=cause):
        cpu_list(value)


@pytest.mark.parametrize(
    ("cpus", "mask"),
    [
        ({0, 1, 40}, "00000100,00000003"),
        ({31}, "80000000"),
        ({32}, "00000001,00000000"),
        ({64}, "00000001,00000000,00000000"),
        ({300}, "00001000" + ",00000000" * 9),
    ],
)
def test_masks_group_cpus_by_32(cpus, mask):
    assert to_mask(cpus) == mask
    assert from_mask(mask.lstrip("0")) == cpus


def test_every_set_survives_printing():
    chance = random.Random(1)
    for _round in range(200):
        cpus = set(chance.sample(range(400), chance.randint(1, 300)))
        assert set(cpu_list(format_cpus(cpus))) == kernel_cpus(format_cpus(cpus)) == from_mask(to_mask(cpus)) == cpus


@pytest.mark.parametrize("text", ["2-7,!5", "2-7, ! 5", "!5 2-7"])
def test_tuneds_exclusion(text):
    assert cpu_list(text) == [2, 3, 4, 6, 7]
