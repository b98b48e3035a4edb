"""Drawing MuJoCo scenes, with OpenGL or without it."""
