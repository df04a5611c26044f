"""Built-in plugins. They import only what a third party may, and never each other."""
