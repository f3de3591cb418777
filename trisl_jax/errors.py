"""The one exception that stands for a user's mistake."""


class UserError(ValueError):
    """A mistake in a file, flag or config. The message names the cause and the remedy.

    The command line prints it without a traceback.
    """
