import sys

from toolweir.cli.main import main

sys.exit(main())
