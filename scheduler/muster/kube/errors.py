"""Failures that end a command. Each message is one line, written for the person who ran it."""


class KubeError(Exception):
    """The cluster cannot be reached or used."""


class CredentialsError(KubeError):
    """The kubeconfig, the service account or a credential plugin gave nothing usable."""


class LeaseLost(KubeError):
    """This replica led, and may no longer."""


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
