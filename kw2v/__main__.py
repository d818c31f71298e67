from kw2v.cli.main import run

run()
