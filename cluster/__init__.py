"""Where jobs run. Nothing else imports Ray."""
