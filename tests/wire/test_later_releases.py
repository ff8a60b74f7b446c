from stoprule.client import WaitReason
from stoprule.v1 import pulls_pb2
from stoprule.wire.codecs.pulls_codec import pull_from_proto


def test_an_unknown_reason_to_wait_still_leaves_an_arm_to_serve():
    pull = pull_from_proto(pulls_pb2.NextResponse(arm="a", wait=pulls_pb2.Wait(reason=99)))
    assert (pull.arm, pull.reason) == ("a", "unrecognized (99)")
    assert pull.reason not in list(WaitReason)
