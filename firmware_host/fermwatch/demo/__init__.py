"""The whole system on emulated instruments and a simulated plant."""
