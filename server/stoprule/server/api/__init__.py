"""The service's methods, and what every call goes through. Nothing here knows a transport."""
