<mujoco model="sawyer-reach">
  <include file="sawyer.xml"/>
  <include file="reach.xml"/>
</mujoco>
