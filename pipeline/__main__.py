from equita.pipeline.cli import main

main()
