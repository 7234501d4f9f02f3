"""The book that `cpc monitor` keeps from day to day: cases, verdicts, reissued cards and recent purchases."""
