from milter_nb.cli.main import run

run()
