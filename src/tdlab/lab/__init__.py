"""The lab: a page in the browser that shows methods as they learn."""
