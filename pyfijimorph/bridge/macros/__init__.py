"""Running users' macros in real ImageJ, with off-screen windows."""
