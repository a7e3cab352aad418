"""Where a sub-agent's shell and browser run: on this machine, or on Bedrock AgentCore."""
