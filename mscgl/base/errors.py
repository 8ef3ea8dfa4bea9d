"""The errors that reach a user as plain lines, without a traceback."""


class MscglError(Exception):
    """Work that could not be done, for a cause that the message names. The CLI exits with 1."""


class InputError(MscglError, ValueError):
    """A fault in the user's files or settings, one problem a line. The CLI exits with 2."""
