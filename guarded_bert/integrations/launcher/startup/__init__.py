"""Put on PYTHONPATH by the launcher, so that Python itself turns the guard on."""
