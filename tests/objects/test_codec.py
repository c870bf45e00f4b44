import msgspec
import pytest

from hostler.objects import Pod, from_data, from_json, to_document, to_json
from hostler.testing import make_pod


def test_a_pod_goes_to_json_and_back_as_written():
    pod = make_pod(memory="0.5Gi", priority=0, volumes=[{"name": "tmp", "emptyDir": {}}])
    assert from_json(Pod, to_json(pod)) == from_data(Pod, to_document(pod)) == pod
    assert to_document(pod)["spec"]["containers"][0]["resources"]["requests"] == {"memory": "0.5Gi"}


def test_null_is_absent():
    assert (
        from_json(Pod, b'{"metadata": {"labels": null}, "spec": {"volumes": [null]}, "status": null}')
        == Pod()
    )


@pytest.mark.parametrize("amount", [b'"1GB"', b"true", b"[]"])
def test_a_bad_quantity_names_its_field(amount):
    with pytest.raises(msgspec.ValidationError, match=r"quantity.*\$\.spec\.overhead"):
        from_json(Pod, b'{"spec": {"overhead": {"cpu": %b}}}' % amount)
