"""The one endpoint that clients call. It records each call, applies faults, and finds who answers it."""

import re
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ekshealth.sandbox.aws import wire
from ekshealth.sandbox.aws.wire import AwsError, Call
from ekshealth.sandbox.manifests import Object
from ekshealth.sandbox.serving import Listener, Reply, Request, converse

# Calls that are signed with this key set the scene: they are not recorded, and no fault touches them.
OWNER_KEY = "sandbox-owner"

_LONGEST_HANG = 600
_DENIALS = {"ec2": "UnauthorizedOperation", "iam": "AccessDenied", "sts": "AccessDenied", "autoscaling": "AccessDenied"}
_THROTTLES = {"ec2": "RequestLimitExceeded", "iam": "Throttling", "sts": "Throttling", "autoscaling": "Throttling"}


@dataclass(eq=False)
class Fault:
    kind: str
    pattern: str
    times: int | None = None
    removed: threading.Event = field(default_factory=threading.Event)

    def remove(self) -> None:
        """End the fault. Calls that hang on it are answered."""
        self.removed.set()

    def strike(self, call: Call) -> None:
        if self.removed.is_set() or self.times == 0 or not fnmatchcase(call.action, self.pattern):
            return
        if self.times:
            self.times -= 1
        if self.kind == "deny":
            code = _DENIALS.get(call.service, "AccessDeniedException")
            raise AwsError(code, f"User is not authorized to perform: {call.action}", 403)
        if self.kind == "throttle":
            raise AwsError(_THROTTLES.get(call.service, "ThrottlingException"), "Rate exceeded")
        self.removed.wait(_LONGEST_HANG)


class Endpoint:
    """A stand-in answers the operation `GetParameter` with its method `answer_get_parameter`; moto gets the rest."""

    def __init__(self, stand_ins: dict[str, object], moto: Callable[[Call, Request], Reply]) -> None:
        self.calls: list[Call] = []
        self.faults: list[Fault] = []
        self._stand_ins, self._moto = stand_ins, moto
        self._listener = Listener(lambda connection: converse(connection, self._answer))
        self.url = f"http://127.0.0.1:{self._listener.port}"

    def clear_faults(self) -> None:
        while self.faults:
            self.faults.pop().remove()

    def close(self) -> None:
        self.clear_faults()
        self._listener.close()

    def _answer(self, request: Request) -> Reply:
        call = wire.read(request)
        try:
            if call.access_key != OWNER_KEY:
                self.calls.append(call)
                for fault in list(self.faults):
                    fault.strike(call)
            name = "answer" + re.sub("([A-Z])", r"_\1", call.operation).lower()
            handler: Callable[[Call], Object] | None = getattr(self._stand_ins.get(call.service), name, None)
            if handler:
                return wire.success(call, handler(call))
            if call.service == "eks":  # moto knows nothing of the stand-in's cluster
                raise AwsError("NotImplemented", f"the sandbox does not answer {call.action}")
            return self._moto(call, request)
        except AwsError as error:
            return wire.failure(call, error)
        except Exception:  # shown to the caller, who would otherwise see only a dropped connection
            return wire.failure(call, AwsError("SandboxFailure", traceback.format_exc()))
