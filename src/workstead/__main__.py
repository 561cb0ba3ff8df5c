import sys

from workstead._cli import main

sys.exit(main())
