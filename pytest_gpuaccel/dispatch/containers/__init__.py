"""Keeps data on the device inside scikit-learn's pipelines, unions, searches and drivers.

scikit-learn's own code still runs each container, so its checks, draws and warnings are unchanged,
and so are the calls that are recorded. Only what travels between those calls is different.
"""
