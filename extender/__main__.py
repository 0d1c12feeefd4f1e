from extender.cli import app

app(prog_name="reprieve")
