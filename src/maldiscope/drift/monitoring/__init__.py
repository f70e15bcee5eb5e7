"""Watch a lab's history after a model's training window, with tests that stay valid under daily looks."""
