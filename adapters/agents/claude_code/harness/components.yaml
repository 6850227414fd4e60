prompt: [CLAUDE.md]
skill: [skills/**]
subagent: [agents/*.md]
