"""The parts of a kubeconfig. Keys that are not listed here are kept aside, to be warned of."""

from typing import Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, model_validator


class Part(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"),
        coerce_numbers_to_str=True,
        extra="allow",
        frozen=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, keys: Any) -> Any:
        """As in Go, which writes `null` or `""` for what is not set."""
        if not isinstance(keys, dict):
            return {} if keys is None else keys
        return {str(key): value for key, value in keys.items() if value not in (None, "")}


class Extension(Part):
    name: str = ""
    extension: Any = None


class Cluster(Part):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: Base64Bytes = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(Part):
    name: str
    value: str = ""


class Exec(Part):
    command: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    api_version: Literal[
        "client.authentication.k8s.io/v1",
        "client.authentication.k8s.io/v1beta1",
        "client.authentication.k8s.io/v1alpha1",
    ] = Field(alias="apiVersion")
    install_hint: str = Field(default="", alias="installHint")
    provide_cluster_info: bool = Field(default=False, alias="provideClusterInfo")
    interactive_mode: Literal["Never", "IfAvailable", "Always"] | None = Field(
        default=None, alias="interactiveMode"
    )


class AuthProvider(Part):
    name: str = ""
    config: dict[str, Any] = Field(default_factory=dict)


class User(Part):
    client_certificate: str = ""
    client_certificate_data: Base64Bytes = b""
    client_key: str = ""
    client_key_data: Base64Bytes = Field(default=b"", repr=False)
    token: str = Field(default="", repr=False)
    token_file: str = Field(default="", alias="tokenFile")
    as_user: str = Field(default="", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    username: str = ""
    password: str = Field(default="", repr=False)
    auth_provider: AuthProvider | None = Field(default=None, repr=False)
    exec: Exec | None = None
    extensions: Any = None

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def has_own_header(self) -> bool:
        return bool(self.token or self.token_file or self.username)


class Context(Part):
    cluster: str = ""
    user: str = ""
    namespace: str = ""
    """Never used: it must not move the journal."""
    extensions: Any = None


class Named(Part):
    name: str = ""


class Document(Part):
    """Only the entries in use are looked into, so that a broken one elsewhere does no harm."""

    kind: Any = None
    api_version: Any = Field(default=None, alias="apiVersion")
    preferences: Any = None
    extensions: Any = None
    current_context: str = ""
    clusters: tuple[Named, ...] = ()
    users: tuple[Named, ...] = ()
    contexts: tuple[Named, ...] = ()
