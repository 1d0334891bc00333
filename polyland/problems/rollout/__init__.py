"""Problems whose policies are weights, evaluated by rollouts."""
