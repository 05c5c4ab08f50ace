from bayes_smooth.cli.main import main

raise SystemExit(main())
