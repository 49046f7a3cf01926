from varilens.cli import main

main(prog_name="varilens")
