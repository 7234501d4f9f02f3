"""Each module remakes one file in reports/. Run one with `make report-NAME`."""
