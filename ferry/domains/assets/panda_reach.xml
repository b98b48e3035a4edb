<mujoco model="panda-reach">
  <include file="panda.xml"/>
  <include file="reach.xml"/>
</mujoco>
