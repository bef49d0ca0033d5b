from click.testing import CliRunner

from fastspeech.cli import main


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def rows_of(result):
    """The TSV that a command printed."""
    header, *lines = (line.split("\t") for line in result.stdout.splitlines())
    return [dict(zip(header, cells, strict=True)) for cells in lines]
