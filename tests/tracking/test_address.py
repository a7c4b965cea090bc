import pytest

from bench.system.addresses import hide_credentials, without_credentials


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("http://ann:hunter2@127.0.0.1:5000/team", "http://127.0.0.1:5000/team"),
        ("https://hunter2@localhost", "https://localhost"),
        ("postgresql://ann:hunter2@/#x@localhost/runs", "postgresql://localhost/runs"),
        ("postgresql://localhost/runs?password=hunter2&sslmode=require", "postgresql://localhost/runs?sslmode=require"),
        ("http://localhost?a=1&access_token=hunter2", "http://localhost?a=1"),
        ("sqlite:////home/ann@work/mlflow.db", "sqlite:////home/ann@work/mlflow.db"),
        ("off", "off"),
    ],
)
def test_credentials_are_taken_out_and_the_rest_is_kept(uri, shown):
    assert without_credentials(uri) == shown
    assert "hunter2" not in hide_credentials(f"no answer from {uri}/api", uri)


def test_a_password_is_hidden_when_an_error_quotes_it_decoded():
    assert hide_credentials("bad password a@b", "mysql://ann:a%40b@localhost/runs") == "bad password ***"
