"""Every setting, with its default, its limits and its help. The commands' options are generated from these."""
