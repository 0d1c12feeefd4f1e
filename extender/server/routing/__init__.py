"""The admission webhook that gives new pods our scheduler in place of the default one."""
