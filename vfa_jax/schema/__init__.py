"""How keys are declared, addressed and checked."""
