"""Model endpoints: their settings, the clients, and the gateway for confined code."""
